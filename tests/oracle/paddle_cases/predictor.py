"""Paddle's answers, from its inference API with no graph optimisation and no oneDNN."""

from pathlib import Path

from paddle import inference

from .case import Run


class Predictor:
    def __init__(self, folder: Path) -> None:
        programs = [*folder.glob("*.json"), *folder.glob("*.pdmodel"), *folder.glob("__model__")]
        weights = [*folder.glob("*.pdiparams"), *folder.glob("params")]
        if weights or programs[0].name != "__model__":
            config = inference.Config(str(programs[0]), str(weights[0]) if weights else "")
        else:
            config = inference.Config(str(folder))
        config.disable_gpu()
        config.disable_glog_info()
        config.switch_ir_optim(False)
        if hasattr(config, "disable_mkldnn"):
            config.disable_mkldnn()
        self.predictor = inference.create_predictor(config)

    def input_names(self) -> list[str]:
        return list(self.predictor.get_input_names())

    def answer(self, run: Run) -> Run:
        for name, value in run.inputs.items():
            handle = self.predictor.get_input_handle(name)
            handle.reshape(list(value.shape))
            handle.copy_from_cpu(value)
            if name in run.lods:
                handle.set_lod([run.lods[name].tolist()])
        self.predictor.run()
        names = self.predictor.get_output_names()
        return Run(run.inputs, run.lods, [self.predictor.get_output_handle(n).copy_to_cpu() for n in names])
