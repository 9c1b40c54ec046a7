"""Every address that `vcap fetch` knows, and how its files become those that the studies name.

docs/data.md says where each was found.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from vcap_lib.base.files import numbered_lines, read_json, read_text, write_json, write_text
from vcap_lib.base.settings import validated
from vcap_lib.data.annotations import read_file_names, read_ids, read_labels, read_videos
from vcap_lib.data.banks import read_captioned_images
from vcap_lib.data.fetching.download import unpack

_MSVD_CLIP = re.compile(r"[\w-]+_\d+_\d+")
_MSVD_SPLITS = {"train": slice(1200), "val": slice(1200, 1300), "test": slice(1300, None)}
_MSRVTT_SPLITS = {"train": range(6513), "validate": range(6513, 7010), "test": range(7010, 10_000)}
_MSRVTT_FILES = {"train_val_videodatainfo.json": ("train", "validate"), "test_videodatainfo.json": ("test",)}


@dataclass(frozen=True)
class Download:
    url: str
    megabytes: float  # roughly, so that nothing is asked of a server before the user agrees

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


@dataclass(frozen=True)
class Count:
    """What a file or folder must hold. It stands in for a checksum, as vcap knows none."""

    entries: int
    of: str = "videos"
    read: Callable[[Path], Sized] = read_videos
    captions: int | None = None  # copies differ in these, so another number is only a warning


@dataclass(frozen=True)
class Source:
    """`make` gets an empty folder and the downloads, and leaves there what `makes` names."""

    data_set: str
    downloads: tuple[Download, ...]
    make: Callable[..., None]
    makes: Mapping[str, Count]
    folder: str = ""  # a folder of media that it fills, which `makes` calls "."

    def paths(self, data: Path) -> list[Path]:
        return [data / self.data_set / self.folder / name for name in self.makes]


def msvd_captions(folder: Path, descriptions: Path) -> None:
    """Venugopalan et al. (2015) number the clips in the order of their names, and split them by number."""
    captions = defaultdict(list)
    for _, line in numbered_lines(read_text(descriptions)):
        clip, *words = line.split()
        if _MSVD_CLIP.fullmatch(clip):  # the file starts with comments
            captions[clip].append(" ".join(re.findall(r"[^\W_]+", " ".join(words).lower())))
    ids = [(clip, f"vid{number}") for number, clip in enumerate(sorted(captions), 1)]
    write_text(folder / "youtube_mapping.txt", "".join(f"{clip} {name}\n" for clip, name in ids))
    for split, share in _MSVD_SPLITS.items():
        lines = [f"{name}\t{caption}\n" for clip, name in ids[share] for caption in captions[clip]]
        write_text(folder / f"sents_{split}_lc_nopunc.txt", "".join(lines))


class _OfClip(BaseModel):
    model_config = ConfigDict(extra="allow")
    video_id: str


class _Msrvtt(BaseModel):
    videos: list[_OfClip]
    sentences: list[_OfClip]


def msrvtt_captions(folder: Path, archive: Path) -> None:
    """The copy has all clips in one file, and was made for other splits. The official split goes by their numbers."""
    unpack(archive, "MSRVTT_data.json", folder)
    content = _read(_Msrvtt, folder / "MSRVTT_data.json")
    for file, splits in _MSRVTT_FILES.items():
        split_of = {f"video{number}": split for split in splits for number in _MSRVTT_SPLITS[split]}
        clips = [dict(clip, split=split_of[clip.video_id]) for clip in content.videos if clip.video_id in split_of]
        sentences = [dict(sentence) for sentence in content.sentences if sentence.video_id in split_of]
        write_json(folder / file, {"videos": clips, "sentences": sentences}, indent=None)


class _Splits(BaseModel):
    training: list[str]
    validation: list[str]
    testing: list[str]


def ae_ids(folder: Path, splits: Path) -> None:
    """Sorted, as a study may take the first so many."""
    ids = _read(_Splits, splits)
    for file, names in (("ae_val_ids.txt", ids.validation), ("ae_test_ids.txt", ids.testing)):
        write_text(folder / file, "".join(f"{name}\n" for name in sorted(names)))


class _Activity(BaseModel):
    label: str


class _Annotated(BaseModel):
    annotations: list[_Activity]


class _Activities(BaseModel):
    database: dict[str, _Annotated]


class _Prediction(BaseModel):
    label: str = Field(alias="class")
    score: float


def class_scores(folder: Path, splits: Path, activities: Path, predictions: Path) -> None:
    """Only a training video gets its true activity. For the others, that would give away what their captions say."""
    ids, predicted = _read(_Splits, splits), _read(dict[str, _Prediction], predictions)
    true = {f"v_{name}": video.annotations for name, video in _read(_Activities, activities).database.items()}
    scores = {name: {true[name][0].label: 1.0} for name in ids.training if true.get(name)}
    for name in (*ids.validation, *ids.testing):
        if name in predicted:
            scores[name] = {predicted[name].label: predicted[name].score}
    write_json(folder / "class_scores.json", scores, indent=None)


def _read[T](shape: type[T], path: Path) -> T:
    return validated(TypeAdapter(shape), read_json(path), str(path))


def _unpacked(pattern: str) -> Callable[[Path, Path], None]:
    return lambda folder, archive: unpack(archive, pattern, folder)


def _files(folder: Path) -> list[Path]:
    return list(folder.iterdir())


_FROM_YOUTUBE = "The videos come from YouTube, and stay their owners'."

TERMS = {
    "msvd": f"MSVD (Chen and Dolan, 2011) was released for research. {_FROM_YOUTUBE} "
    "See https://www.cs.utexas.edu/users/ml/clamp/videoDescription/",
    "msrvtt": f"MSR-VTT (Xu, Mei, Yao and Rui, 2016) was released for research. {_FROM_YOUTUBE} "
    "Microsoft published only links to them; these are the copies of Frozen in Time and CLIP4Clip.",
    "activitynet": "ActivityNet (Caba Heilbron et al., 2015) and ActivityNet Captions (Krishna et al., 2017) were "
    "released for research. The splits of ActivityNet Entities (Zhou et al., 2019) are under the MIT licence. "
    "Predicted activities come from the repository of STALE (Nag et al., 2022). "
    "See https://cs.stanford.edu/people/ranjaykrishna/densevid/",
    "youcook2": "YouCook2 (Zhou, Xu and Corso, 2018) is for non-commercial research. "
    "See http://youcook2.eecs.umich.edu/download",
    "coco": "COCO (Lin et al., 2014; Chen et al., 2015): the captions are under CC BY 4.0. Each image has its own "
    "licence from Flickr, and most rule out commercial use. See https://cocodataset.org",
}

_AUSTIN = "https://www.cs.utexas.edu/users/ml/clamp/videoDescription"
_GITHUB = "https://raw.githubusercontent.com"
_AE_SPLITS = Download(
    f"{_GITHUB}/facebookresearch/ActivityNet-Entities/34e83c34e7463cc04515ec40e96d243ec7af0ada"
    "/data/split_ids_anet_entities.json",
    0.3,
)

# Within a data set the small files come first, so that a dead address shows before hours of downloading.
SOURCES = (
    Source(
        "msvd",
        (Download(f"{_AUSTIN}/AllVideoDescriptions.txt", 5),),
        msvd_captions,
        {
            "youtube_mapping.txt": Count(1970, "clips", read_file_names),
            "sents_train_lc_nopunc.txt": Count(1200, "clips", captions=48_774),
            "sents_val_lc_nopunc.txt": Count(100, "clips", captions=4290),
            "sents_test_lc_nopunc.txt": Count(670, "clips", captions=27_763),
        },
    ),
    Source(
        "msvd",
        (Download(f"{_AUSTIN}/YouTubeClips.tar", 1800),),
        _unpacked("YouTubeClips/.*.avi"),
        {".": Count(1970, "clips", _files)},
        folder="videos",
    ),
    Source(
        "msrvtt",
        (Download("https://github.com/ArrowLuo/CLIP4Clip/releases/download/v0.0/msrvtt_data.zip", 5),),
        msrvtt_captions,
        {
            "train_val_videodatainfo.json": Count(7010, "clips", captions=140_200),
            "test_videodatainfo.json": Count(2990, "clips", captions=59_800),
        },
    ),
    Source(
        "msrvtt",
        (Download("https://www.robots.ox.ac.uk/~maxbain/frozen-in-time/data/MSRVTT.zip", 6500),),
        _unpacked("videos/all/video.*.mp4"),
        {".": Count(10_000, "clips", _files)},
        folder="videos",
    ),
    Source(
        "activitynet",
        (Download("https://cs.stanford.edu/people/ranjaykrishna/densevid/captions.zip", 3),),
        _unpacked("train.json|val_1.json|val_2.json"),
        {"train.json": Count(10_009), "val_1.json": Count(4917), "val_2.json": Count(4885)},
    ),
    Source(
        "activitynet",
        (_AE_SPLITS,),
        ae_ids,
        {"ae_val_ids.txt": Count(2460, read=read_ids), "ae_test_ids.txt": Count(2457, read=read_ids)},
    ),
    Source(
        "activitynet",
        (
            _AE_SPLITS,
            Download(f"{_GITHUB}/activitynet/ActivityNet/master/Evaluation/data/activity_net.v1-3.min.json", 5),
            Download(f"{_GITHUB}/sauradip/STALE/ac04f9dd7a130228e2a42e4e8615045e3b9f6586/stale_best_score.json", 0.4),
        ),
        class_scores,
        {"class_scores.json": Count(14_926, read=read_labels)},
    ),
    Source(
        "youcook2",
        (Download("http://youcook2.eecs.umich.edu/static/YouCookII/youcookii_annotations_trainval.tar.gz", 1),),
        _unpacked("youcookii_annotations_trainval.json"),
        {"youcookii_annotations_trainval.json": Count(1790)},
    ),
    Source(
        "coco",
        (Download("http://images.cocodataset.org/annotations/annotations_trainval2017.zip", 253),),
        _unpacked("captions_val2017.json"),
        {"captions_val2017.json": Count(5000, "images", read_captioned_images)},
    ),
    Source(
        "coco",
        (Download("http://images.cocodataset.org/zips/val2017.zip", 816),),
        _unpacked("val2017/.*.jpg"),
        {".": Count(5000, "images", _files)},
        folder="val2017",
    ),
)

# What no program may download. {path} is the missing folder, quoted for a shell.
BY_HAND = {
    "activitynet/videos": """\
ActivityNet gives out its videos through a form.
  1. Fill in the request form at http://activity-net.org/download.html. It opens a shared drive for seven days.
  2. From there, get the training and validation videos of releases 1.2 and 1.3, or the smaller copy of all,
     Anet_videos_15fps_short256.zip.
  3. Unpack them anywhere under {path}, each video once, named v_ID or ID with any extension.""",
    "conceptual-captions/shards": """\
Conceptual Captions publishes only the addresses of its pictures.
  1. Save the training split of https://ai.google.com/research/ConceptualCaptions/download as Train_GCC-training.tsv
     (500 MB). If that page refuses, docs/data.md names a copy and a smaller bank.
  2. In an environment of its own, run:
       pip install img2dataset
       printf 'caption\\turl\\n' | cat - Train_GCC-training.tsv > cc3m.tsv
       img2dataset --url_list cc3m.tsv --input_format tsv --url_col url --caption_col caption \\
         --output_format webdataset --image_size 256 --resize_mode keep_ratio --output_folder {path}""",
}
