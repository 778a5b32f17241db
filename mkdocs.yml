site_name: omicwb
site_dir: build/site
# The built site also works when it is opened from a disk.
use_directory_urls: false

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - K-mers:
      - Counting: kmers.md
      - Working with tables: operations.md
      - Many samples: samples.md
      - Taxa in samples: taxa.md
      - Sketches, trees and genes: sketches.md
      - SNP distances: snps.md
      - Genome profiles: profile.md
      - Ploidy: ploidy.md
      - Assemblies and reports: assembly.md
  - Proteins:
      - Annotating proteins: annotate.md
      - Libraries for annotation: libraries.md
      - Genes of genomes: genes.md
  - The lake:
      - Tables and SQL: lake.md
      - SQL on a cluster: distributed-sql.md
      - Public databases: loaders.md
      - Your own tables: tables.md
      - Trino, Spark and Polars: iceberg.md
      - Ids, tissues, networks and GO: biology.md
      - Propagation and modules: networks.md
      - Intervals and genome formats: intervals.md
  - The polystore:
      - Queries across engines: polystore.md
      - Arrays: arrays.md
      - Text: text.md
      - Streams: streams.md
      - PostgreSQL: postgres.md
      - The planner: planner.md
  - Running at scale:
      - Clusters and S3: clusters.md
      - Working with Dask: dask.md
      - Containers and Kubernetes: cloud.md
  - Reference:
      - Commands: commands.md
      - Python interface: api.md
      - Coming from other tools: equivalents.md
      - Limits: limits.md
      - Stored formats: format.md
      - Benchmarks: benchmarks.md
      - Architecture: architecture.md
      - Glossary: glossary.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - attr_list
  - mkdocs-click
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [workbench]
          options:
            docstring_options:
              warn_missing_types: false
            filters: ["!^_", "!^(lasting|names_options)$"]
            heading_level: 2
            inherited_members: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
