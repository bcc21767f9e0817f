site_name: Graphwright
site_description: Prediction on graphs and linked tables
use_directory_urls: false  # so that site/index.html opens without a server
strict: true
hooks: [scripts/mkdocs_hooks.py]  # adds index.md, python.md and highlight.css
watch: [README.md, src]

nav:
  - Start:
      - What it is: index.md
      - Tutorial: tutorial.md
      - When not to use it: when-not.md
      - Leaks: leaks.md
      - Glossary: glossary.md
  - Data:
      - data.md
      - linked.md
      - targets.md
  - Models:
      - fitting.md
      - after-training.md
      - serving.md
      - scale.md
  - Several organisations:
      - federation.md
      - consortium.md
      - privacy.md
  - Reference:
      - Commands and names: reference.md
      - python.md
      - run-folder.md
  - How it works:
      - auto.md
      - methods.md
      - controllers.md
      - architecture.md
  - Measurements:
      - benchmarks.md
      - papers.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs  # which holds its own fonts and scripts
  highlightjs: false  # which would come from a CDN
  navigation_depth: 2
extra_css: [highlight.css, site.css]

markdown_extensions:
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # a git host's anchors

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            docstring_section_style: list
