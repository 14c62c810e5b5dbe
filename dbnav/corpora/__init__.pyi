from .labels import read_alignment as read_alignment
from .labels import read_labels as read_labels
from .manifest import Manifest as Manifest
from .manifest import Utterance as Utterance
from .manifest import read_manifest as read_manifest
from .recipes import prepare as prepare
from .simulator import read_truth as read_truth
from .simulator import simulate as simulate
