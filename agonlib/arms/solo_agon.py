"""The `solo-agon` arm: one adapter plays both roles, and keeps the bonus."""

CHANGES = {"players": 1}
