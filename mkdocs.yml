# Zensical's settings. `python docs/build_site.py` gathers the pages and builds the site.
site_name: budgetdoe
site_description: Which experiments should you run, given what each one costs?
docs_dir: build/pages
site_dir: build/site
use_directory_urls: false  # so that the pages also open straight from the disk

theme:
  font: false  # nothing is fetched from elsewhere
  palette: {primary: blue grey, accent: blue}
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]

extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_options: {warn_missing_types: false, returns_multiple_items: false, returns_named_value: false}
            docstring_section_style: list
            line_length: 100
            members_order: source
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - ideas.md
  - Tutorials: [first-design.md, your-own-model.md, tutorial.md]
  - Designs:
      - designs.md
      - constraints.md
      - responses.md
      - regions.md
      - blocks.md
      - screening.md
      - correlation.md
      - information.md
      - robust.md
      - cheapest.md
  - Using a design: [diagnostics.md, bounds.md, figures.md, next-batch.md, posterior.md]
  - cvxpy and Pyomo: [builders.md, export.md, classical.md]
  - Scaling laws: [scaling-plan.md, scaling-fit.md, scaling-decisions.md, scaling-accuracy.md]
  - Choosing a model: [evidence.md, training-speed.md]
  - Files and commands: [command-line.md, problem-files.md, files.md]
  - Extending: [extend-criterion.md, extend-response.md, extend-law.md, architecture.md]
  - Look-up:
      - Gallery: repository/models/README.md
      - limits.md
      - comparison.md
      - Timings: repository/benchmarks/README.md
      - Timings against others: repository/benchmarks/peers.md
      - Changelog: repository/CHANGELOG.md
  - Reference:
      - reference.md
      - reference/bd.md
      - reference/bd.builders.md
      - reference/bd.scaling.md
      - reference/bd.selection.md
      - reference/bd.classical.md
      - reference/bd.files.md
      - reference/bd.columns.md
      - reference/bd.plots.md
      - reference/bd.reports.md
