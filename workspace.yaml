load_from:
  - python_module:
      module_name: me2vec_pipeline.defs.definitions
      location_name: me2vec
