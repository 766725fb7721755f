"""The `zero-sum` arm: the drafter pays the bonus that the challenger earns."""

CHANGES = {"rewards": {(True, True): (2, 2), (True, False): (2, 0), (False, True): (-1, 3), (False, False): (0, 0)}}
