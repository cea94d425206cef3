from rppg_engine.tools.cli import main

if __name__ == "__main__":
    main()
