"""Names the class of each image or sound file, by a run's model.

python launch/predict.py runs/mine photo.jpg
"""

from jswarm import cli

if __name__ == "__main__":
    cli.main("predict")
