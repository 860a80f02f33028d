"""The report of `make gpu-check`. Its real steps take too long for this suite."""

import sys
from pathlib import Path

import pytest

from tools import gpu_check


def test_the_report_tells_each_outcome_and_goes_on(monkeypatch):
    programs = dict(bad='open("/srv/secret project")', good='print("all is well")')
    steps = [gpu_check.Step(name, ['-c', program]) for name, program in programs.items()]
    monkeypatch.setattr(gpu_check, 'steps', lambda *_: steps)
    for only, failed in ((['good'], False), (['bad', 'good'], True)):
        monkeypatch.setattr(sys, 'argv', ['gpu_check.py', '--only', *only])
        with pytest.raises(SystemExit) as stopped:
            gpu_check.main()
        assert stopped.value.code == failed
    report = Path('results/gpu-check.md').read_text()
    for words in ('| bad | FAILED', '| good | passed', 'FileNotFoundError', 'all is well', 'torch'):
        assert words in report
    assert 'secret' not in report and 'project' not in report


def test_a_step_that_hangs_is_stopped():
    assert gpu_check.execute(['-c', 'import signal; signal.pause()'], 0)[0] == 'OUT OF TIME'


def test_nothing_private_is_reported(monkeypatch):
    monkeypatch.setattr(gpu_check.socket, 'gethostname', lambda: 'node7')
    monkeypatch.setattr(gpu_check.getpass, 'getuser', lambda: 'alice')
    monkeypatch.setenv('HOME', '/home/Alice Smith')
    useful = '| 1/2.1 | 3.02x | Step 2/4 at 13:53:41, c10::Error in tests/a.py::test_b, torch 2.1.0'
    cases = {
        useful: useful,
        f'File "{gpu_check.ROOT}/tools/train.py", line 3': 'File "CLONE/tools/train.py", line 3',
        f'{sys.prefix}/lib/torch/nn.py:12': 'PYTHON/lib/torch/nn.py:12',
        '/home/Alice Smith/thesis/x.py:1 and ../../lab/y.py:2': 'PATH:1 and PATH:2',
        'node7.lab.example:41 <192.0.2.7> [2001:db8::7]': 'HOST:41 <ADDRESS> [ADDRESS]',
        'torchinductor_alice, by alice': 'torchinductor_USER, by USER',
    }
    assert {text: gpu_check.anonymous(text) for text in cases} == cases
