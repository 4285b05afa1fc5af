package main

var drills []benchmark
