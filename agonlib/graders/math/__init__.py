"""The grader of mathematical answers (docs/math-grader.md)."""
