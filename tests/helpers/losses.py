import torch

from reid_toolkit.data.targets import Targets
from reid_toolkit.losses import Batch


def make_batch(features, labels, modality=0, classifier=None, indices=None, **fields):
    features = torch.as_tensor(features, dtype=torch.float32).reshape(len(labels), -1).clone().requires_grad_()
    targets = labels if isinstance(labels, Targets) else Targets.from_labels(labels)
    if classifier is None:
        classifier = torch.eye(targets.num_classes, features.shape[1])
    modality = torch.as_tensor(modality).expand(len(labels))
    indices = torch.tensor(indices or range(len(labels)))
    return Batch(features, features, targets, modality, modality, torch.as_tensor(classifier), indices, **fields)
