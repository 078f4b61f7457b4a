import pytest

from budgetdoe import InputError, plots
from budgetdoe.plots import base
from budgetdoe.plots.base import label, panels


@pytest.mark.parametrize(("name", "start"), [("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF")])
def test_a_figure_with_awkward_labels_saves_in_each_format(tmp_path, name, start):
    figure, (axes,) = panels()
    axes.plot([1, 2], label=label(r"_cost $\frac$"))
    assert len(axes.legend().texts) == 1
    plots.save(figure, tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)


def test_a_figure_cannot_replace_a_table(tmp_path):
    with pytest.raises(InputError, match="figure format"):
        plots.save(panels()[0], tmp_path / "runs.csv")


@pytest.mark.filterwarnings("error:Glyph")
@pytest.mark.parametrize("name", ["figure.png", "figure.pdf"])
def test_an_installed_font_supplies_the_glyphs_that_matplotlibs_lacks(name, tmp_path, monkeypatch, caplog):
    figure, (panel,) = panels()
    panel.set_xticks([0, 1], ["の", "b"])
    panel.plot([0, 1], label="の")
    panel.set_ylabel("の")
    panel.legend()
    monkeypatch.setattr(base, "FALLBACK_FONTS", ["No Such Font"])
    with pytest.raises(UserWarning, match="missing from"):
        plots.save(figure, tmp_path / name)
    monkeypatch.setattr(base, "FALLBACK_FONTS", ["No Such Font", "STIXGeneral"])  # which has this one kana
    plots.save(figure, tmp_path / name)
    assert "No Such Font" not in caplog.text
