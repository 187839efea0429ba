"""The default PBP on sparse word counts, beside logistic regression."""

from datasets import TEXT
from harness import Benchmark, by_set
from sklearn.linear_model import LogisticRegression

from sksva import PBPClassifier

MODELS = {
    "PBP": lambda seed: PBPClassifier(random_state=seed),
    "logistic": lambda seed: LogisticRegression(max_iter=1000),
}


def main() -> None:
    """Measure, then report."""
    benchmark = Benchmark("word_counts", __doc__)
    benchmark.compare(MODELS, dict.fromkeys(TEXT, 2))
    benchmark.publish("word_counts", by_set(benchmark.frame(), "accuracy").round(3))


if __name__ == "__main__":
    main()
