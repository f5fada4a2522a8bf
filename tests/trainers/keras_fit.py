"""An ordinary Keras program, which knows nothing of bootstrap but TRAIN_DIR."""

import os

import numpy
import tensorflow as tf

x = numpy.random.RandomState(0).rand(640, 4).astype("float32")
y = (x[:, 0] > 0.5).astype("int32")
model = tf.keras.Sequential([tf.keras.layers.Dense(2, activation="softmax")])
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
board = tf.keras.callbacks.TensorBoard(os.environ["TRAIN_DIR"], profile_batch=0)
history = model.fit(x, y, epochs=3, validation_data=(x[:64], y[:64]), callbacks=[board]).history
scores = model.evaluate(x[:320], y[:320])
print("Truth:", history["val_loss"][-1], history["loss"][-1], scores[0])
