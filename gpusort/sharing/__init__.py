"""One job on the workers of many hosts. Each task takes some steps of the one pipeline:

    plan -> runs (for each portion of the input) -> split -> merge (for each stretch) -> commit

Tasks pass files to each other through one shared folder, and none waits for another. `schedule.py`
says which may run, and `tasks.py` runs them. Neither knows of Redis.
"""
