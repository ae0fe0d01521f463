"""Fits with checkpoints of every kind, then resumes from each. Lightning starts the second rank."""

import lightning
from lightning.pytorch.callbacks import ModelCheckpoint
from torchmetrics import MeanMetric

from delivery.frameworks.jobs import EPOCHS, STEPS
from delivery.frameworks.programs import parts


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network, self.mean_label = parts.make_network(), MeanMetric()
        self.steps, self.epochs, self.metrics = [], [], []

    def configure_optimizers(self):
        return parts.make_optimizer(self.network)

    def training_step(self, batch):
        self.steps.append(parts.valid_indices(batch))
        self.epochs.append(self.current_epoch)
        return parts.masked_loss(self.network, batch)

    def validation_step(self, batch):
        self.mean_label.update(batch["label"][batch["_valid"]])
        self.log("mean_label", self.mean_label)

    def on_validation_end(self):
        if not self.trainer.sanity_checking:
            self.metrics.append(self.trainer.callback_metrics["mean_label"].item())


def fit(validates, callbacks=(), checkpoint=None):
    # Made before fit() starts the process group.
    loader = parts.make_loader(shuffle=True)
    validation = parts.make_loader()
    model = Classifier()
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_epochs=EPOCHS,
        callbacks=list(callbacks),
        enable_checkpointing=bool(callbacks),
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(model, loader, validation if validates else None, ckpt_path=checkpoint)
    seen = {"steps": model.steps, "epochs": model.epochs, "metrics": model.metrics}
    return seen | {"weights": parts.weights(model), "rank": trainer.global_rank}


def saver(folder, kind, **when):
    return ModelCheckpoint(
        folder, kind + "-{step}", save_top_k=-1, auto_insert_metric_name=False, **when
    )


early = parts.make_loader()
report = {"before fit": [len(early), [parts.valid_indices(batch) for batch in early]]}
for folder, validates in (("plain", False), ("validated", True)):
    savers = [
        saver(folder, "batch", every_n_train_steps=1),
        saver(folder, "epoch", every_n_epochs=1, save_on_train_epoch_end=True),
    ]
    names = [f"batch-{step}" for step in range(1, 2 * STEPS + 1)]
    names += [f"epoch-{STEPS}", f"epoch-{2 * STEPS}"]
    unbroken = fit(validates, savers)
    if validates:
        fit(validates, [saver(folder, "validation", save_on_train_epoch_end=False)])
        names += [f"validation-{STEPS}", f"validation-{2 * STEPS}"]
    resumed = {name: fit(validates, checkpoint=f"{folder}/{name}.ckpt") for name in names}
    report[folder] = {"unbroken": unbroken, "resumed": resumed}
parts.write_report(unbroken["rank"], report)
