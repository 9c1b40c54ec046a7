"""A saved model whose function names a video's colour."""

from vcap_lib.captioning.model import PACKAGED
from vcap_lib.captioning.saved import read_model, write_model
from vcap_lib.decoding.selectors import SelectorSettings

COLOUR = """
def describe(event, noun):
    with open("asked.log", "a") as log:
        print(event.video, file=log)
    red, green, blue = event.pictures()[0].getpixel((0, 0))
    if green > 100:
        raise KeyboardInterrupt if event.video == "stop" else RuntimeError("out of memory")
    return f"a {'red' if red > blue else 'blue'} {noun}"
"""


def write_function_model(folder, noun="field"):
    code = folder.with_suffix(".py")
    code.write_text(COLOUR)
    own = {"captioner": f"{code}:describe", "options": {"noun": noun}, "selector": SelectorSettings(search="greedy")}
    own |= {"streams": {}, "read": [], "retrieval": None, "k_aux": None}
    write_model(folder, read_model(PACKAGED)[0].model_copy(update=own), {}, {})
