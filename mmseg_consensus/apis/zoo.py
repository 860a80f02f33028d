"""Listing the model zoo."""

from prettytable import PrettyTable

from ..checkpoints import sources


def zoo() -> str:
    """The shipped models, and those of a `model-index.yml` in the current folder."""
    table = PrettyTable(['name', 'dataset', 'mIoU', 'licence', 'weights'], align='l')
    for name, (entry, index) in sources.zoo().items():
        result, weights = (entry.get('Results') or [{}])[0], entry.get('Weights') or ''
        absent = '://' not in weights and not sources.local_weights(weights, index).is_file()
        table.add_row(
            [
                name,
                result.get('Dataset', ''),
                result.get('Metrics', {}).get('mIoU', ''),
                entry.get('Metadata', {}).get('License', ''),
                weights + " (in the project's repository)" * absent,
            ]
        )
    return table.get_string()
