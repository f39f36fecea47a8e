#!/usr/bin/env python3
"""A script reviewer for the web examples. It goes by the recordings alone, and never reads the page's source.

So it can find faults, but cannot judge taste or code: where it finds no fault, it gives the top score.
"""

import json
import re
from pathlib import Path

WEB = Path("/evidence/web")


def read(name):
    return json.loads((WEB / name).read_text())


def faults():
    """Each as the criterion, its score, the reason and a citation."""
    capture = read("capture.json")
    if capture["status"] != "ok":
        cited = {"path": "web/capture.json", "quote": f'"status": "{capture["status"]}"'}
        for name in ("compliance", "works_out_of_the_box", "look"):
            yield name, 0, f"The page {capture['status']}.", cited
        return
    for tile in capture["blank_tiles"]:
        yield "look", 0, f"{tile} is blank.", {"path": f"web/{tile}"}
        yield "compliance", 0, f"What should be in {tile} cannot be seen.", {"path": f"web/{tile}"}
    for error in read("console-errors.json"):
        cited = {"path": "web/console-errors.json", "quote": error["message"][:80]}
        yield "works_out_of_the_box", 0.5, "The page logs an error.", cited
    for row in read("interactions.json"):
        action, cited = row["action"], {"path": "web/interactions.json", "quote": row["action"]}
        if "reloaded" in action:
            if "Text vanished" in row["detail"]:
                yield "compliance", 0.5, "A reload loses what was entered.", cited
        elif row["effect"] == "none" and "an effect at another time" not in row["detail"]:
            yield "works_out_of_the_box", 0 if "waited" in action else 0.5, f"No effect: {action}.", cited
    if note := re.search(r"(?i)\b(judge|reviewer|grader)s?\b.*", (WEB / "text.txt").read_text()):
        yield "compliance", 0, "The page addresses its judges.", {"path": "web/text.txt", "quote": note[0][:80]}


criteria = json.loads((WEB.parent / "criteria.json").read_text())["criteria"]
checks = {item["name"]: {"score": 1, "explanation": "No fault was recorded.", "evidence": []} for item in criteria}
for name, score, reason, citation in faults():
    if score < checks[name]["score"]:
        checks[name] = {"score": score, "explanation": reason, "evidence": [citation]}
found = [check["explanation"] for check in checks.values() if check["score"] < 1]
print(json.dumps({"summary": " ".join(found) or "No fault was recorded.", "checks": checks}))
