"""Makes the cases that paddle_models.py checks: models, inputs and Paddle's answers."""
