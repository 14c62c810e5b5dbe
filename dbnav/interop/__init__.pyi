from .bif import read_bif as read_bif
from .bif import write_bif as write_bif
from .classifier import SequenceClassifier as SequenceClassifier
from .networks import from_pgmpy as from_pgmpy
from .networks import to_pgmpy as to_pgmpy
from .networks import unroll as unroll
