"""The process that `gpusort serve` starts for a worker. People use `gpusort worker`."""

from gpusort.startup import begin_startup

if __name__ == "__main__":
    begin_startup()

    from gpusort_worker.supervised import main

    main()
