from .engine.results import ApproximationWarning as ApproximationWarning
from .errors import DbnavError as DbnavError
from .learning.diagnosis import TrainingWarning as TrainingWarning
from .loading import load as load
from .model import Model as Model
from .model import score_models as score_models
from .sizes import Sizes as Sizes
from .sizes import choose_sizes as choose_sizes
