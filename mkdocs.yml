site_name: taskwise
site_description: Learn from many small tasks how to learn the next one, and say how well that will go.
site_dir: build/site
strict: true
use_directory_urls: false
exclude_docs: tools/
hooks: [docs/tools/hooks.py]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  navigation_depth: 2

markdown_extensions:
  - pymdownx.highlight: {use_pygments: false}
  - pymdownx.superfences
  - tables
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_options: {warn_missing_types: false}
            extensions: [docs/tools/doctests.py]
            heading_level: 3
            members_order: source
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - README.md
  - installing.md
  - concepts.md
  - Jobs:
      - tables.md
      - distributions.md
      - several-targets.md
      - forecasts.md
      - tuning.md
      - text.md
      - images.md
      - domains.md
  - Using a model:
      - explaining.md
      - service.md
      - serving.md
      - scaling.md
  - Research:
      - extending.md
      - methods.md
      - encoders.md
  - Evidence:
      - league.md
      - results.md
      - benchmarks.md
  - Reference:
      - api.md
      - settings.md
      - formats.md
      - dates.md
      - CHANGELOG.md
  - Working on taskwise:
      - CONTRIBUTING.md
      - architecture.md
