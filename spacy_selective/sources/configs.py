"""The settings of each component, with their defaults. docs/reference.md explains them.

The spaCy factories are made from these, so this module imports nothing slow. Each source checks
the values in a subclass.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class JudgeConfig:
    """What every component that gives a confidence has."""

    threshold: float | None = None
    features: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class TrustConfig:
    """The setting of a component that may load a model with code of its own."""

    trust_remote_code: bool = False


@dataclass(frozen=True, kw_only=True)
class LabelConfig(JudgeConfig, TrustConfig):
    """The settings of a component that judges labels of whole rows."""

    sts_model: str | None = "auto"
    multi_label: bool | None = None


@dataclass(frozen=True, kw_only=True)
class PairConfig:
    """The settings of a component that can take pairs."""

    inputs: str = "text"
    symmetric: bool = False


@dataclass(frozen=True, kw_only=True)
class TransformerConfig(TrustConfig):
    """The settings of a component that runs a Hugging Face model."""

    model_name: str | None = None
    max_length: int | None = None
    runtime: str = "auto"
    precision: str = "float32"


@dataclass(frozen=True, kw_only=True)
class SequenceConfig(TransformerConfig, LabelConfig):
    """The settings of a component that runs a sequence classifier."""

    truncation: str = "longest_first"
    on_truncation: str = "windows"


@dataclass(frozen=True, kw_only=True)
class ClassifierConfig(SequenceConfig, PairConfig):
    """The config of `selective_classifier`."""

    inputs: str = "pair"


@dataclass(frozen=True, kw_only=True)
class ZeroShotConfig(SequenceConfig):
    """The config of `selective_zero_shot`."""

    template: str = "This text is about {}."
    labels: list[str] = field(default_factory=list)
    descriptions: list[str] = field(default_factory=list)
    """What stands for each label in the template. With none, the labels themselves do."""
    multi_label: bool = False
    truncation: str = "only_first"


@dataclass(frozen=True, kw_only=True)
class CatsConfig(LabelConfig, PairConfig):
    """The config of `selective_cats`."""

    labels: list[str] | None = None
    """The cats to judge. None takes all those of the first Doc."""


@dataclass(frozen=True, kw_only=True)
class AnnotatorConfig(LabelConfig, PairConfig):
    """The settings of a component whose annotator names labels in words."""

    labels: list[str] = field(default_factory=list)
    multi_label: bool = False


@dataclass(frozen=True, kw_only=True)
class ColumnConfig(AnnotatorConfig):
    """The config of `selective_column`."""

    column: str = "annotator"
    score_column: str | None = None


@dataclass(frozen=True, kw_only=True)
class LlmConfig(AnnotatorConfig):
    """The config of `selective_llm`. It has no address, since a pipeline must not choose one."""

    model_name: str | None = None
    prompt: str | None = None
    """None stands for the default, which is made from the labels."""
    descriptions: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class CascadeConfig:
    """The config of `selective_cascade`. Each stage has its own, in its folder."""

    inputs: str = "text"
    threshold: float | None = None


@dataclass(frozen=True, kw_only=True)
class SpanKeyConfig:
    """The setting that says where a component's spans are."""

    spans: str = "ents"


@dataclass(frozen=True, kw_only=True)
class SpanConfig(JudgeConfig, SpanKeyConfig):
    """The config of `selective_spans`."""

    unjudged: str = "abstain"
    remove_abstained: bool = False


@dataclass(frozen=True, kw_only=True)
class TaggerConfig(TransformerConfig, SpanKeyConfig):
    """The settings of `selective_token_classifier`."""


@dataclass(frozen=True, kw_only=True)
class TraceConfig(SpanKeyConfig):
    """The config of `selective_trace`."""

    annotator: str = "input"
    beam: bool = False
    span_score: bool = False
    by_moves: bool = False
