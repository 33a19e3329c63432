"""Classifiers that learn from a stream. The maths only: nothing here reads or writes a file.

Importing a learner here registers it under its name.
"""

from tailrace.learners.auto import Auto as Auto
from tailrace.learners.categorical_nb import CategoricalNB as CategoricalNB
from tailrace.learners.gaussian_bayes import GaussianBayes as GaussianBayes
from tailrace.learners.gaussian_nb import GaussianNB as GaussianNB
from tailrace.learners.hoeffding_tree import HoeffdingTree as HoeffdingTree
from tailrace.learners.knn import KNN as KNN
from tailrace.learners.learner import LEARNERS as LEARNERS
from tailrace.learners.learner import Learner as Learner
from tailrace.learners.perceptron import Perceptron as Perceptron
from tailrace.learners.registry import create as create
from tailrace.learners.registry import load as load
from tailrace.learners.softmax import Softmax as Softmax
