"""Every address that `vcap fetch` knows, and how its files become those that the studies name.

docs/data.md says where each was found.
"""

import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from vcap_lib.base.files import numbered_lines, read_json, read_text, write_json, write_text
from vcap_lib.base.settings import validated
from vcap_lib.data.annotations import read_file_names, read_ids, read_labels, read_videos
from vcap_lib.data.banks import read_captioned_images
from vcap_lib.data.fetching import subsets
from vcap_lib.data.fetching.archives import unpack

_MSVD_CLIP = re.compile(r"[\w-]+_\d+_\d+")
_MSVD_SPLITS = {"train": slice(1200), "val": slice(1200, 1300), "test": slice(1300, None)}
_MSRVTT_SPLITS = {"train": range(6513), "validate": range(6513, 7010), "test": range(7010, 10_000)}
_MSRVTT_FILES = {"train_val_videodatainfo.json": ("train", "validate"), "test_videodatainfo.json": ("test",)}


@dataclass(frozen=True)
class Download:
    url: str
    megabytes: float  # roughly, so that nothing is asked of a server before the user agrees
    sha256: str = ""  # empty where it is not known
    members: str = ""  # GitHub packs a commit anew on request, so `sha256` is then of the files with this pattern
    saved_as: str = ""
    second: "Download | None" = None  # another copy, for when this one cannot be had

    @property
    def name(self) -> str:
        return self.saved_as or self.url.rpartition("/")[2]

    @property
    def copies(self) -> list["Download"]:
        return [self, self.second] if self.second else [self]


@dataclass(frozen=True)
class Count:
    """What a file or folder must hold. It stands in for a checksum where vcap knows none."""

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
    makes: Mapping[str, Count | None]
    folder: str = ""  # a folder that it fills, which `makes` calls "."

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


def msrvtt_captions(folder: Path, file: Path) -> None:
    """The copy has all clips in one file, and was made for other splits. The official split goes by their numbers."""
    if file.suffix != ".json":
        unpack(file, "MSRVTT_data.json", folder)
        file = folder / "MSRVTT_data.json"
    content = _read(_Msrvtt, file)
    for name, splits in _MSRVTT_FILES.items():
        split_of = {f"video{number}": split for split in splits for number in _MSRVTT_SPLITS[split]}
        clips = [dict(clip, split=split_of[clip.video_id]) for clip in content.videos if clip.video_id in split_of]
        sentences = [dict(sentence) for sentence in content.sentences if sentence.video_id in split_of]
        write_json(folder / name, {"videos": clips, "sentences": sentences}, indent=None)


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


def _copied(folder: Path, *files: Path) -> None:
    for file in files:
        shutil.copyfile(file, folder / file.name)


def _files(folder: Path) -> list[Path]:
    return list(folder.iterdir())


def _repository(name: str, commit: str, megabytes: float, members: str, sha256: str) -> Download:
    url = f"https://github.com/{name}/archive/{commit}.zip"
    return Download(url, megabytes, sha256, members, saved_as=f"{name.partition('/')[2]}.zip")


_FROM_YOUTUBE = "The videos come from YouTube, and stay their owners'."
_MSRVTT_TERMS = "MSR-VTT (Xu, Mei, Yao and Rui, 2016) was released for research."
_YOUCOOK2_TERMS = "YouCook2 (Zhou, Xu and Corso, 2018) is for non-commercial research."
_COCO_TERMS = (
    "COCO (Lin et al., 2014; Chen et al., 2015): the captions are under CC BY 4.0. Each image has its own "
    "licence from Flickr, and most rule out commercial use. See https://cocodataset.org"
)

TERMS = {
    "msvd": f"MSVD (Chen and Dolan, 2011) was released for research. {_FROM_YOUTUBE} "
    "See https://www.cs.utexas.edu/users/ml/clamp/videoDescription/",
    "msrvtt": f"{_MSRVTT_TERMS} {_FROM_YOUTUBE} "
    "Microsoft published only links to them; these are the copies of Frozen in Time and CLIP4Clip.",
    "activitynet": "ActivityNet (Caba Heilbron et al., 2015) and ActivityNet Captions (Krishna et al., 2017) were "
    "released for research. The splits of ActivityNet Entities (Zhou et al., 2019) are under the MIT licence. "
    "Predicted activities come from the repository of STALE (Nag et al., 2022). "
    "See https://cs.stanford.edu/people/ranjaykrishna/densevid/",
    "youcook2": f"{_YOUCOOK2_TERMS} See http://youcook2.eecs.umich.edu/download",
    "coco": _COCO_TERMS,
    "msrvtt-5k": f"{_MSRVTT_TERMS} {_FROM_YOUTUBE} The stills are Benno Krojer's choice, and the outside systems' "
    "captions are Hayden Faulkner's, under the MIT licence.",
    "msrvtt-text": _MSRVTT_TERMS,
    "flickr-2k": "Flickr8k (Hodosh, Young and Hockenmaier, 2013) is for non-commercial research and teaching. "
    "The images come from Flickr, and stay their owners'.",
    "coco-370": _COCO_TERMS,
    "conceptual-captions": "Conceptual Captions (Sharma et al., 2018) is free to use, and Google asks for credit. "
    "See https://ai.google.com/research/ConceptualCaptions",
    "youcook2-speech": f"{_YOUCOOK2_TERMS} The recognised speech is from the VALUE benchmark (Li et al., 2021), "
    "as the repository of VidIL holds it.",
    "charades-1k": "Charades (Sigurdsson et al., 2016) is for non-commercial use. The timed sentences are "
    "Charades-STA (Gao et al., 2017), and the features a third party's. See https://prior.allenai.org/projects/charades",
}

_AUSTIN = "https://www.cs.utexas.edu/users/ml/clamp/videoDescription"
_GITHUB = "https://raw.githubusercontent.com"
_AE_SPLITS = Download(
    f"{_GITHUB}/facebookresearch/ActivityNet-Entities/34e83c34e7463cc04515ec40e96d243ec7af0ada"
    "/data/split_ids_anet_entities.json",
    0.3,
    "74ffd517f447d783587db04c393d140cb7ea234a2aa7df65ca33ea2595b3d019",
)
_HUB = "https://huggingface.co/datasets"
_HUB_MSVD = f"{_HUB}/friedrichor/MSVD/resolve/9aa95a3039c106ee9e0969d82d7ce5a9efab1196"
_HUB_MSRVTT = f"{_HUB}/friedrichor/MSR-VTT/resolve/c1af215a96934854f42683c19c51391aaee6f962"
_COCO = "http://images.cocodataset.org"
_COCO_ANNOTATIONS = Download(f"{_COCO}/annotations/annotations_trainval2017.zip", 253)
_CLEANING = f"{_GITHUB}/WingsBrokenAngel/MSR-VTT-DataCleaning/f74c5712809535df60db5c56c3e81efb44f81d89/clean_process"
_MSRVTT_TRAIN_VAL = Download(
    f"{_CLEANING}/train_val_annotation.zip", 2.6, "ce2d97dd82d03e018c6f9ee69c96eb784397d1c83f734fdb8c17aafa5e27da31"
)
_MSRVTT_TEST = Download(
    f"{_CLEANING}/test_videodatainfo.json.zip", 1.1, "0871bbe19dc9c13edeef4af5d7be39600a2e2b7d967e0206bb5911d633af24a0"
)
_FAULKNER = f"{_GITHUB}/HaydenFaulkner/Attributes_SVO_Video_Captioning/0b1c519d08e4d7cb4f6b441d00c63730be68f9b3"
_FAULKNER_RUNS = {
    "lstm_1": "00ed9b7b0d70c6ef2cfbb4938292260a062a7fc70120671da87201071e3cbec5",
    "lstm_1_ve": "f3f07045eca374ff745212220f0be47f17ccab447a5967c8fabd27aba18269a9",
    "transformer_1": "91630ef775d2900497f8e50d75e05bb67710f0d59db21f216a138eb54d4808bc",
}
_VIDIL = f"{_GITHUB}/MikeWangWZHL/VidIL/a8ec9faf63dc003fb541b8c9e552774cbe9483f2/shared_datasets/Youcook2"
_2D_TAN = f"{_GITHUB}/microsoft/VideoX/1744b2159c3d11694f94dab4fcde8660c685e79a/2D-TAN/data/Charades-STA"

# Within a data set the small files come first, so that a dead address shows before hours of downloading.
SOURCES = (
    Source(
        "msvd",
        (
            Download(
                f"{_AUSTIN}/AllVideoDescriptions.txt",
                5,
                second=Download(f"{_HUB_MSVD}/raw_data/AllVideoDescriptions.txt", 5),
            ),
        ),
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
        (Download(f"{_AUSTIN}/YouTubeClips.tar", 1800, second=Download(f"{_HUB_MSVD}/MSVD_Videos.zip", 1800)),),
        _unpacked(rf"{_MSVD_CLIP.pattern}\.avi"),
        {".": Count(1970, "clips", _files)},
        folder="videos",
    ),
    Source(
        "msrvtt",
        (
            Download(
                "https://github.com/ArrowLuo/CLIP4Clip/releases/download/v0.0/msrvtt_data.zip",
                5,
                second=Download(f"{_HUB_MSRVTT}/raw_data/MSRVTT_data.json", 23),
            ),
        ),
        msrvtt_captions,
        {
            "train_val_videodatainfo.json": Count(7010, "clips", captions=140_200),
            "test_videodatainfo.json": Count(2990, "clips", captions=59_800),
        },
    ),
    Source(
        "msrvtt",
        (
            Download(
                "https://www.robots.ox.ac.uk/~maxbain/frozen-in-time/data/MSRVTT.zip",
                6500,
                second=Download(f"{_HUB_MSRVTT}/MSRVTT_Videos.zip", 2100),
            ),
        ),
        _unpacked(r"video\d+\.mp4"),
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
            Download(
                f"{_GITHUB}/activitynet/ActivityNet/82304fa9f4a7219421df13dae6347a445c4cf5bc"
                "/Evaluation/data/activity_net.v1-3.min.json",
                5,
            ),
            Download(
                f"{_GITHUB}/sauradip/STALE/ac04f9dd7a130228e2a42e4e8615045e3b9f6586/stale_best_score.json",
                0.4,
                "8779e053e151e524a6751e84bbc200b8dd1d2513a8fcc6d0964f3f1010f5fc6c",
            ),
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
        (_COCO_ANNOTATIONS,),
        _unpacked("captions_val2017.json"),
        {"captions_val2017.json": Count(5000, "images", read_captioned_images)},
    ),
    Source(
        "coco",
        (Download(f"{_COCO}/zips/val2017.zip", 816),),
        _unpacked("val2017/.*.jpg"),
        {".": Count(5000, "images", _files)},
        folder="val2017",
    ),
    Source("msrvtt-5k", (_MSRVTT_TRAIN_VAL, _MSRVTT_TEST), subsets.msrvtt_5k_captions, {"videodatainfo.json": None}),
    Source(
        "msrvtt-5k",
        tuple(
            Download(f"{_FAULKNER}/experiments/{run}/msrvtt.json", 0.2, sha256, saved_as=f"{run}.json")
            for run, sha256 in _FAULKNER_RUNS.items()
        ),
        _copied,
        {f"{run}.json": None for run in _FAULKNER_RUNS},
        folder="published",
    ),
    Source(
        "msrvtt-5k",
        (
            _repository(
                "BennoKrojer/imagecode-msrvtt-pairs",
                "4ecb35fced1f5f902a24d67543b48dc1a78b3f4d",
                300,
                subsets.MSRVTT_PAIRS,
                "242db2436713cf0b15f0beaa6e40caf2336a9d2a8f0745916faaee3ce32f1b37",
            ),
        ),
        subsets.msrvtt_5k_frames,
        {".": None},
        folder="frames",
    ),
    Source("msrvtt-text", (_MSRVTT_TRAIN_VAL,), subsets.msrvtt_text, {"train_captions.tsv": None}),
    Source(
        "conceptual-captions",
        (
            Download(
                f"{_GITHUB}/imran980/M2IB/e99dd3316509a01ee82f6cdf2f976e5c9aa003c1/Validation_GCC-1.1.0-Validation.tsv",
                2.6,
                "12559c4517bcc76eb9987c29267826ce4d3aa0ca14fa8ee1e536d542d64e81dd",
            ),
        ),
        _copied,
        {"Validation_GCC-1.1.0-Validation.tsv": None},
    ),
    Source(
        "flickr-2k",
        (
            Download(
                f"{_GITHUB}/Karan14-11/image_caption_generator/4936ba6da8583f5934630870dbf6811e223c16aa"
                "/Flickr8k.token.txt",
                3.4,
                "a5deae5a7719104c8d76d5eca4f7282987a332a6e0e7d4e7089a09655bae9d96",
            ),
        ),
        subsets.flickr_captions,
        {"Flickr8k.token.txt": None},
    ),
    Source(
        "flickr-2k",
        (
            _repository(
                "RlNZLER/Image-Text-Matching",
                "56a15d913c3f290e2ee896386ece6076c1eea02e",
                270,
                subsets.FLICKR_IMAGES,
                "b28416df62ac4eb5e5547d8007130b30e4bdbdabf9b8485cfd7404b3b5590ec1",
            ),
        ),
        subsets.flickr_images,
        {".": None},
        folder="images",
    ),
    Source(
        "coco-370",
        (_COCO_ANNOTATIONS,),
        subsets.coco_captions,
        {"captions.json": Count(370, "images", read_captioned_images)},
    ),
    Source(
        "coco-370",
        tuple(Download(f"{_COCO}/{image}", 0.16) for image in subsets.ids("coco-370")),
        subsets.coco_images,
        {".": None},
        folder="images",
    ),
    Source(
        "youcook2-speech",
        (
            Download(
                f"{_VIDIL}/youcookii_annotations_trainval.json",
                1.6,
                "6be6f3cdcf4448b4bdef27a869fadddfddeb9b20249d55558afabe354b246e80",
            ),
            Download(
                f"{_VIDIL}/value_ann/videoid_2_subtitle_yc2c.json",
                4,
                "cfb820c77736471623f857b2d6cbdc49411eff5330c6a9cd91015b9042a4ad27",
            ),
        ),
        _copied,
        {"youcookii_annotations_trainval.json": None, "videoid_2_subtitle_yc2c.json": None},
    ),
    Source(
        "charades-1k",
        (
            Download(
                f"{_2D_TAN}/charades_sta_test.txt",
                0.2,
                "fab341679c20b0917173dcffffde367a71113fe63f3a645558cef2ebfbfefb55",
            ),
            Download(
                f"{_2D_TAN}/Charades_v1_test.csv",
                1.2,
                "8b8b207b55fb95b949018027f69d83bd46cd844d15834f8f592ee8e7446173eb",
            ),
        ),
        subsets.charades_captions,
        {"train.json": None, "val.json": None, "test.json": None},
    ),
    Source(
        "charades-1k",
        (
            _repository(
                "some-1-else/video-moment-retrieval",
                "4949fe60b52539b68a3aa58a3eb16b44e8ee044e",
                80,
                subsets.CHARADES_FEATURES,
                "b5c571a29e19e27b181eb10529f386d352e71f48c9eac6e2c59ce7a625a5504c",
            ),
        ),
        subsets.charades_features,
        {".": None},
        folder="clip_b32",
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
