"""Lettered blocks in PDDL, for tests that need a task with few states."""

from itertools import pairwise

DOMAIN = """(define (domain blocks) (:requirements :strips :equality)
  (:predicates (on ?x ?y) (ontable ?x) (clear ?x) (handempty) (holding ?x))
  (:action pick-up :parameters (?x) :precondition (and (clear ?x) (ontable ?x) (handempty))
    :effect (and (holding ?x) (not (clear ?x)) (not (ontable ?x)) (not (handempty))))
  (:action put-down :parameters (?x) :precondition (holding ?x)
    :effect (and (clear ?x) (ontable ?x) (handempty) (not (holding ?x))))
  (:action stack :parameters (?x ?y) :precondition (and (holding ?x) (clear ?y) (not (= ?x ?y)))
    :effect (and (on ?x ?y) (clear ?x) (handempty) (not (holding ?x)) (not (clear ?y))))
  (:action unstack :parameters (?x ?y) :precondition (and (on ?x ?y) (clear ?x) (handempty))
    :effect (and (holding ?x) (clear ?y) (not (on ?x ?y)) (not (clear ?x)) (not (handempty)))))
"""


def on_the_table(letters):
    facts = " ".join(f"(ontable {letter}) (clear {letter})" for letter in letters)
    objects = " ".join(letters)
    return f"(define (problem p) (:domain blocks) (:objects {objects}) (:init (handempty) {facts}) (:goal (and)))"


def tower(word):
    stacked = [f"(on {upper} {lower})" for upper, lower in pairwise(word)]
    return ", ".join(sorted([f"(clear {word[0]})", *stacked, f"(ontable {word[-1]})"]))
