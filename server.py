"""Start Inglenook from a checkout. The installed `inglenook` command does the same."""

from modules.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
