"""The LightningModule that the manual leaves to its reader."""

import lightning
import torchmetrics

from delivery.frameworks.jobs import SAMPLES
from delivery.frameworks.programs import parts


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = parts.make_network()
        self.accuracy = torchmetrics.Accuracy("multiclass", num_classes=SAMPLES)

    def forward(self, images):
        return self.network(images)

    def training_step(self, batch):
        return parts.masked_loss(self, batch)

    def configure_optimizers(self):
        return parts.make_optimizer(self)
