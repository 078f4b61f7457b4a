"""What the runs cannot say, in sentences."""

from __future__ import annotations

import numpy as np

from budgetdoe.posterior import Span
from budgetdoe.scaling.laws import Law
from budgetdoe.scaling.mixture import Mixture
from budgetdoe.scaling.tables import LEAST_FLOPS, Columns
from budgetdoe.scaling.tuning import THIN

ROUGH = 6.0  # times the usual misfit, above which the law is said to fail


def notes(mixture: Mixture, columns: Columns, prior_scale: float) -> tuple[str, ...]:
    law = mixture.law
    undetermined = _on_one_line(law, columns) or shortfall(law.base or law, columns)
    found = (
        _not_compute(law, columns),
        undetermined,
        _not_varied(law, columns),
        _law_fails(mixture),
        _left(mixture, prior_scale),
    )
    return tuple(filter(None, found))


def shortfall(law: Law, columns: Columns) -> str:
    """What the settings of these runs leave undetermined, however exact their losses."""
    mean, root = law.prior()
    somewhere = mean + root @ np.linspace(0.1, 0.3, root.shape[1])  # not the mean, where alpha equals beta
    slopes = law.function(somewhere, columns)[1] @ root
    if not np.isfinite(slopes).all() or (span := Span(slopes)).rank == root.shape[1]:
        return ""
    lost = [name for name, row in zip(law.parameters, root, strict=True) if not span.determines(row[None]).all()]
    levels = ", ".join(f"{len(np.unique(columns[name]))} of {name}" for name in law.columns)
    return (
        f"The runs determine {span.rank} of {root.shape[1]} parameters, and cannot determine {', '.join(lost)}: "
        f"that needs more distinct settings (they have {levels})."
    )


def _not_compute(law: Law, columns: Columns) -> str:
    if law.name not in ("line", "power") or columns["flops"].max() > LEAST_FLOPS:
        return ""
    return "This law's prior is for the FLOPs of language models, which these are not. Name no law, to fit any amount."


def _on_one_line(law: Law, columns: Columns) -> str:
    if not law.splits_compute:
        return ""
    size, data = np.log([columns["params"], columns["tokens"]])
    if np.linalg.eigvalsh(np.cov(size, data, bias=True))[0] > THIN**2:
        return ""
    how = "Size and tokens do not vary separately in these runs"
    if np.std(data - size) < 2 * THIN:
        how = f"Every run has about {np.exp(np.mean(data - size)):.3g} tokens a parameter"
    return (
        f"{how}, so the runs cannot say how much each matters. The best size, and forecasts off the runs' line, rest "
        "on the prior and may lie outside their intervals. Add runs of one size on several amounts of tokens."
    )


def _not_varied(law: Law, columns: Columns) -> str:
    return " ".join(
        f"{name} is never varied at one scale, so its best value rests on the prior. Add runs that differ only in it."
        for name in (law.bowl.unvaried(columns) if law.bowl else ())
    )


def _law_fails(mixture: Mixture) -> str:
    times = mixture.components.sizes[0] / mixture.law.misfit.size
    if times < ROUGH:
        return ""
    return f"The runs stray from the law {times:.0f} times as far as is usual. The intervals are wider to allow for it."


def _left(mixture: Mixture, prior_scale: float) -> str:
    """Name the beliefs of the likeliest prior whose variance the runs have not halved."""
    law, parts = mixture.law, mixture.components
    beliefs, likeliest = law.families[0].beliefs, parts.prior == mixture.likeliest
    rows = np.array([law.row(belief.weights) for belief in beliefs])
    before = ((rows @ law.priors().roots[mixture.likeliest] * prior_scale) ** 2).sum(axis=-1)
    after = np.average(((rows @ parts.root[likeliest]) ** 2).sum(axis=-1), axis=0, weights=parts.weight[likeliest])
    is_weak = (after > before / 2) & (before > 1e-20)
    weak = [belief.about for belief, listed in zip(beliefs, is_weak, strict=True) if listed and belief.about]
    if not weak:
        return ""
    return (
        f"The prior says more than the runs do about {'; '.join(weak)}. "
        "The intervals allow for that, and runs over a wider range would narrow them."
    )
