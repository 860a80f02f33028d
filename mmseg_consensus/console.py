"""What a run prints. MMEngine's full log still goes to the log file."""

import datetime
import logging
import time
import warnings

from mmengine.logging import MMLogger

# Warnings that the base libraries give on every healthy run.
_NOISE = (
    'The prefix is not set in metric class',
    '"FileClient" will be deprecated',
    '"HardDiskBackend" is the alias',
    'The model and loaded state dict do not match exactly',  # we check, and say what matters
    'Default ``avg_non_ignore`` is False',
    'The draw is False',
    'For binary segmentation, we suggest',
    'DeprecationWarning: pretrained is',
    '`reduce_zero_label` will be deprecated',
    'Failed to add <class',
    'This DataLoader will create',
    '``build_loss`` would be deprecated',
    'is skipped since its requires_grad',
    'Setting MKL_NUM_THREADS',
    'Setting OMP_NUM_THREADS',
    '`broadcast_buffers` is deprecated',  # MMEngine passes it
    'Grad strides do not match bucket view',  # a 1x1 kernel's two layouts are the same memory
)


def say(message: str) -> None:
    """Logs a line that a calm console shows too."""
    MMLogger.get_current_instance().info(message, extra=dict(calm=True))


def warn(message: str) -> None:
    MMLogger.get_current_instance().warning(f'warning: {message}')


def log_swap(stock: str, ours: str) -> None:
    """Records in a run's log file that a type of ours runs where the config names a stock one."""
    logger = MMLogger.get_current_instance()
    if any(isinstance(handler, logging.FileHandler) for handler in logger.handlers):
        logger.info(f'{ours} stands in for {stock}.')


def calm(logger: logging.Logger) -> None:
    """Limits a logger's console to `say` and real warnings, without prefixes."""

    def wanted(record: logging.LogRecord) -> bool:
        noise = any(words in record.getMessage() for words in _NOISE)
        return (record.levelno >= logging.WARNING and not noise) or hasattr(record, 'calm')

    for handler in logger.handlers:
        if not isinstance(handler, logging.FileHandler):
            handler.addFilter(wanted)
            handler.setFormatter(logging.Formatter('%(message)s'))
    hush()


def hush() -> None:
    """Hides the base libraries' routine warnings."""
    for words in _NOISE:
        warnings.filterwarnings('ignore', message=f'.*{words}')


class Progress:
    """Says how far a job is, and how long it has left, every so many seconds."""

    def __init__(self, label: str, total: int, *, done: int = 0, interval: float = 15) -> None:
        self.label, self.total, self.interval = label, total, interval
        self.first, self.warming_up = done, True
        self.started = self.said = time.monotonic()

    def due(self) -> bool:
        return time.monotonic() - self.said >= self.interval

    def report(self, done: int, detail: str = '') -> None:
        self.said = time.monotonic()
        left = round((self.said - self.started) / (done - self.first) * (self.total - done))
        say(f'{self.label} {done}/{self.total}{detail}, {datetime.timedelta(seconds=left)} left')
        if self.warming_up:  # the first steps are slow, and would skew every later estimate
            self.first, self.started, self.warming_up = done, self.said, False
