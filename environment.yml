name: vcap
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  # Models and features
  - pytorch>=2.6
  - torchvision
  - timm>=1.0
  - transformers>=5
  - sentencepiece
  - protobuf
  - accelerate
  - safetensors
  - av>=19
  - pillow
  - ruptures
  # Text and scores
  - spacy=3.8
  - spacy-model-en_core_web_lg
  - gensim>=4.4
  - pot>=0.9.6,<0.9.8  # its inner solver is imported, which any release may change
  - rapidfuzz
  - regex
  - scikit-learn
  - statsmodels
  - pycocoevalcap=1.2
  - openjdk
  # Storage, settings and commands
  - numpy
  - scipy
  - h5py
  - pyarrow
  - pandas
  - pydantic>=2
  - pyyaml
  - cloudpickle
  - filelock
  - platformdirs
  - typer
  - tqdm
  # Notebooks and figures
  - jupyterlab
  - ipywidgets
  - papermill
  - mistune>=3
  - pygments
  - jinja2
  - matplotlib-base
  - seaborn
  # Development
  - pytest
  - pytest-xdist
  - hypothesis
  - ruff
  - mypy
  - types-pyyaml
  - pip:
      # conda-forge's faiss does not import beside MKL 2026. On a CUDA machine, use faiss-gpu instead.
      # On macOS, pip's faiss brings a second OpenMP, which crashes beside torch's.
      - faiss-cpu; sys_platform != "darwin"
      # conda-forge's tensorboard needs an older Abseil than av does.
      - tensorboard
      # Pretrained video-language models. SmolVLM2's processor spells out numbers.
      - peft
      - num2words
      # Served models
      - openai
      # Subtitles and workbooks
      - pysubs2
      - openpyxl
      # Words of other scripts
      - sacrebleu>=2
      # Backbones in int8
      - onnx
      - onnxruntime
      # Finding speech before Whisper hears it
      - silero-vad>=6.3
      # Slurm
      - submitit
      # Equations in the chapters' pages
      - latex2mathml
      # Development
      - import-linter
      - playwright
