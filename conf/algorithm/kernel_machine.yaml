# Kernel ridge regression with a learned distance metric. It needs no tuning.
_target_:
  classification: harness.estimators.kernel_machine.KernelMachineClassifier
  regression: harness.estimators.kernel_machine.KernelMachineRegressor
max_rounds: 3
bandwidth: 2.0
_harness_:
  simplicity: 78
  complexity: {max_rounds: 1, bandwidth: -1}
