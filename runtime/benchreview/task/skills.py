"""Skills that are kept outside the task. Commands work from a copy, which is stored as an agent's folder is."""

from pathlib import Path

from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.task.agent_folder import KeptFolder, keep_folder


class Skills(KeptFolder):
    name: str

    def copy_to(self, destination: Path) -> None:
        """A kept folder has no run bits, so each script gets one."""
        if not self.copy_path.is_dir():
            raise Refusal("bad_skills", f"the copy of the skills {self.name} is gone. Give --skills-dir again.")
        files.copy_folder(self.copy_path, destination)
        for path in (path for path, link in files.walk(destination) if not link and path.is_file()):
            with path.open("rb") as file:
                path.chmod(0o755 if file.read(2) == b"#!" else 0o644)


def read_skills(folder: Path) -> Skills:
    files.require_folder(folder, "bad_skills")
    if any(path.name.lower() == "skill.md" for path in folder.iterdir()):
        raise Refusal("bad_skills", f"--skills-dir {folder}: this is one skill. Name the folder that holds it.")
    return Skills(name=files.valid_text(folder.resolve().name), digest=keep_folder(folder))
