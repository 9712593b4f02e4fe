load_from:
  - python_module:
      module_name: me2vec_pipeline.orchestration.definitions
      location_name: me2vec
