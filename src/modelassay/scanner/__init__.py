"""Static detection of models in distributed artifacts. Scanned content is never executed, unpickled or extracted.

`scan_paths` lists the files (`discovery`) and gives each to a `FileScanner`, which tries the readers in `signatures`:
`containers` yield members, which are scanned recursively, and `formats` validate models. `heuristics` and `arrays`
flag weights in no known format. `aggregation` then merges each model with its shards into one finding.
"""
