site_name: sagafit
theme: readthedocs

nav:
  - Home: index.md
  - Start:
      - start.md
      - migration.md
  - Guides:
      - guides/text.md
      - guides/biomarkers.md
      - guides/tariff.md
      - guides/clinical.md
      - frames.md
      - formulas.md
      - selection.md
      - penalties.md
      - smoothing.md
      - robust.md
      - survival.md
      - multi-task.md
      - inference.md
      - model-files.md
      - dask.md
      - checkpoints.md
      - extending.md
      - finite-sums.md
  - Reference:
      - estimators.md
      - results.md
      - command.md
      - data-files.md
      - textbook-methods.md
      - delay.md
      - file-formats.md
      - api.md
  - Explanation:
      - certificate.md
      - engine.md
      - benchmarks.md
      - finite-sum-benchmarks.md

validation:
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            merge_init_into_class: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
