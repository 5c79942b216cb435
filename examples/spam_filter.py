"""A spam filter with a limit on false positives: from two mbox files to a sorted inbox.

The messages are made up. Usage: python examples/spam_filter.py FOLDER
"""

import mailbox
import random
import sys
from email.message import EmailMessage
from pathlib import Path

import widemargin

folder = Path(sys.argv[1])
(folder / "mail").mkdir(parents=True, exist_ok=True)

random.seed(0)
COMMON = "the a you your to for today please now this call about"
WORDS = {"ham": "meeting lunch draft notes review thanks", "spam": "free prize winner cash offer !"}


def write_mbox(path: Path, labels: list[str]) -> None:
    path.unlink(missing_ok=True)
    box = mailbox.mbox(path)
    for label in labels:
        words = " ".join([COMMON, *WORDS.values(), *[WORDS[label]] * 3]).split()
        message = EmailMessage()
        message["Subject"] = " ".join(random.choices(words, k=3))
        message.set_content(" ".join(random.choices(words, k=12)))
        box.add(message)
    box.close()


write_mbox(folder / "mail" / "ham.mbox", ["ham"] * 900)
write_mbox(folder / "mail" / "spam.mbox", ["spam"] * 300)
write_mbox(folder / "inbox.mbox", ["ham", "spam", "ham"])

# Each mbox is a class. At most 1% of real mail may be classified as spam.
# doubts.csv lists the messages that may have been filed wrongly.
model = widemargin.train(
    folder / "mail", max_false_positives={"spam": 0.01}, mistakes=folder / "doubts.csv"
)
spam = model.training.estimate.per_label[1]
print(f"Caught {spam.recall:.1%} of spam, and blocked {spam.false_positive_rate:.1%} of real mail")

print(model.explain(top=3))
print("Inbox:", *model.predict(folder / "inbox.mbox"))
print("If 99% sure:", *model.predict(folder / "inbox.mbox", min_probability=0.99))
print(model.explain(folder / "inbox.mbox", top=2).drop("message"))
