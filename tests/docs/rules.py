"""All the ways in which the tests depart from the pages. Patterns are searched in each command."""

# Fences that hold no commands. One in any other language, or in none that is run, fails the test.
NOT_COMMANDS = {"", "text", "json", "toml", "yaml", "promql"}

NOT_RUN = {
    r"^docker ": "needs Docker",
    r"--devices cuda": "needs a GPU",
    r"^python benchmarks/": "needs a GPU",
    r"^pip install ": "tests/setup/test_install.py installs, into a venv of its own",
    r"^make demo": "tests/setup/test_install.py runs the demo, and .ci/run the set-up",
    r"^make (test|lint|install)": ".ci/run runs it, and this test with it",
}

REWRITTEN = {
    # The full sizes take minutes.
    r"^gpusort bench\b": r"\g<0> --max-keys 4096 --repeats 1",
    r"^python scripts/soak\b": r"\g<0> --jobs 10 --clients 4 --kills 0 --calm-jobs 10",
    # No test listens beyond loopback, or on a port that may be someone else's.
    r"0\.0\.0\.0": "127.0.0.1",
    r"^redis-server\b": r"\g<0> --port 6379",
}

# Every other request that curl makes must succeed.
REFUSED = {
    r"decending=": 422,
    r"@cut\.npy": 422,
    r"\$id/cancel": 409,  # the page's job is over by then
}
