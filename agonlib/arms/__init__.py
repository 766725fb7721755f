"""Everything beyond the paper. Each file is an arm, and its `CHANGES` say how it differs from the row of `agon`.

A file whose name begins with an underscore is no arm. It holds what several of them share.
"""

import agon

GRPO = vars(agon.ARMS["grpo"])  # the changes that give the row of `grpo`, for the arms that start from there
