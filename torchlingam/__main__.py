import sys

from torchlingam.cli.main import main

sys.exit(main())
