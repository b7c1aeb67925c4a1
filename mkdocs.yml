site_name: torchlingam
theme: readthedocs
nav:
  - index.md
  - tutorial.md
  - arrows.md
  - hidden.md
  - networks.md
  - methods.md
  - series.md
  - regressors.md
  - files.md
  - input.md
  - results.md
  - what-if.md
  - root-causes.md
  - command-line.md
  - pytorch.md
  - gpus.md
  - migrating.md
  - Benchmarks:
      - benchmarks/index.md
      - benchmarks/speed.md
      - benchmarks/accuracy.md
      - benchmarks/effects.md
      - benchmarks/series.md
      - benchmarks/networks.md
      - benchmarks/methods.md
  - api.md
  - architecture.md
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            heading_level: 3
            merge_init_into_class: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            filters: ["!^_"]
