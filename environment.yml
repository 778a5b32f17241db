name: omicwb
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - click>=8.3
  - dask-core>=2025.5
  - distributed>=2025.5
  - fsspec>=2025.3
  - llvmlite>=0.46
  - matplotlib-base>=3.9
  - numba>=0.63
  - numpy>=2.0
  - pandas>=2.2.2
  - pyarrow>=23
  - python-isal>=1.7
  - python-zlib-ng>=0.5
  - s3fs>=2025.3
  - tqdm>=4.66
  - pip
  - pip:
      - .[bam]
