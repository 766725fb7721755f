# Set-up
# On Colab this fetches the course and installs what it needs. Elsewhere it only finds the course's folder.
import subprocess
import sys
from pathlib import Path

ADDRESS = ""  # of the course's git repository. A lecturer sets it once, in notebooks/setup_cell.py.

homes = [folder for folder in (Path.cwd() / "agon", Path.cwd(), *Path.cwd().parents) if (folder / "agon.py").exists()]
if "google.colab" in sys.modules:
    if not homes:
        subprocess.run(["git", "clone", "--depth=1", "--", ADDRESS or input("The git address: "), "agon"], check=True)
        homes = [Path.cwd() / "agon"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "-r", homes[0] / "requirements.txt"], check=True)
if homes:
    sys.path.insert(0, str(homes[0]))
