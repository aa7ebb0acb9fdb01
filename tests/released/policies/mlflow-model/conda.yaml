%YAML 1.1
---
channels:
- conda-forge
dependencies:
- python=3.14.8
- pip
- pip:
  - confoundry==0.1.0
