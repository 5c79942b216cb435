"""The former home of `InputTransform`, until `neighbors` imports it from `transform`."""

from widemargin.kernels.transform import InputTransform as InputTransform
