"""ResNet50, and a tiny network for quick runs, from TensorFlow's plain operations."""

from typing import Any

import tensorflow

tf = tensorflow.compat.v1
CLASSES = 10


def variable(name: str, shape: Any, initializer: Any) -> Any:
    return tf.get_variable(name, shape, initializer=initializer, use_resource=False)


def convolve(images: Any, width: int, size: int, stride: int = 1, gain: float = 1) -> Any:
    """With batch normalisation. This only trains, so it keeps no moving averages."""
    with tf.variable_scope(None, "convolution"):
        shape = [size, size, images.shape[-1], width]
        kernel = variable("kernel", shape, tf.variance_scaling_initializer(2))
        scale = variable("scale", [width], tf.constant_initializer(gain))
        offset = variable("offset", [width], tf.zeros_initializer())
    convolved = tf.nn.conv2d(images, kernel, [1, stride, stride, 1], "SAME")
    return tf.nn.fused_batch_norm(convolved, scale, offset)[0]


def classify(features: Any) -> Any:
    weights = variable("weights", [features.shape[-1], CLASSES], tf.zeros_initializer())
    return tf.matmul(tf.reduce_mean(features, [1, 2]), weights)


def bottleneck(features: Any, width: int, stride: int) -> Any:
    is_same_shape = stride == 1 and features.shape[-1] == 4 * width
    shortcut = features if is_same_shape else convolve(features, 4 * width, 1, stride)
    narrow = tf.nn.relu(convolve(tf.nn.relu(convolve(features, width, 1)), width, 3, stride))
    return tf.nn.relu(shortcut + convolve(narrow, 4 * width, 1, gain=0))


def resnet50(images: Any) -> Any:
    features = tf.nn.max_pool(tf.nn.relu(convolve(images, 64, 7, 2)), 3, 2, "SAME")
    for width, blocks, stride in (64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2):
        for block in range(blocks):
            features = bottleneck(features, width, 1 if block else stride)
    return classify(features)


def tiny(images: Any) -> Any:
    for width, stride in (32, 1), (64, 2), (64, 1):
        images = tf.nn.relu(convolve(images, width, 3, stride))
    return classify(images)


NETWORKS = {"resnet50": (resnet50, 224), "tiny": (tiny, 32)}
"""Each with the side of its images."""
