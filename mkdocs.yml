site_name: pytest-tfcompat
site_description: Check that TensorFlow models survive being saved, loaded and frozen.
site_dir: build/site
# So that the built pages also open from a folder, without a server.
use_directory_urls: false
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
not_in_nav: /source/
extra_css: [site.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  icon:
    logo: material/sync
  features:
    - content.code.copy
    - navigation.footer
    - navigation.top
    - toc.follow
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: { icon: material/weather-night, name: Switch to dark }
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: { icon: material/weather-sunny, name: Switch to light }

plugins:
  - search:
      # Error texts put names in quotes and brackets, and join them with dots.
      separator: '[\s\-,.:;!?=()\[\]{}<>"''`/]+'
      pipeline: [stopWordFilter]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - failed.md
  - Guides:
      - discovery.md
      - files.md
      - upgrading.md
      - matching.md
      - baselines.md
      - porting.md
      - training.md
      - formats.md
      - machines.md
      - ci.md
  - Reference:
      - Fixtures, flags and commands: reference.md
      - verdicts.md
      - rules.md
      - reports.md
      - glossary.md
      - Changelog: CHANGELOG.md
  - limits.md
  - failures.md
  - How it works:
      - A round trip: how-it-works.md
      - diagnosis.md
      - safety.md
  - Evidence:
      - Overview: evidence.md
      - why.md
      - mutants.md
      - sweep.md
      - projects.md
      - causes.md
      - performance.md
      - diagnosis-time.md
      - compatibility.md
      - keras-3-differences.md
      - backend-differences.md
  - Contributing: CONTRIBUTING.md
