"""`modules.logging_colors`."""

import logging

from rich.console import Console
from rich.logging import RichHandler

logger = logging.Logger("extensions", logging.INFO)
logger.addHandler(RichHandler(console=Console(stderr=True), show_path=False))
