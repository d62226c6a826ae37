"""The texts that a language model is calibrated, measured and prompted with, unless its case gives others.

They were written for hexrig, so no model has been trained on them.
"""

CALIBRATION_TEXT = """\
The river rises in a bog on the northern side of the hills, and for its first ten miles it is narrow enough to step \
across. Below the old mill it is joined by two smaller streams, and from there on it could once be used by boats. In \
1847 a company was formed to deepen the channel. It spent 12,000 pounds in three years, built four locks, and went \
bankrupt shortly before the railway arrived.

"Have you seen my keys?" she asked. "I had them in my hand a minute ago."
"Did you look in your coat?"
"Of course I looked in my coat!" She looked again, found them there, and said nothing more about it.

To make the soup, chop two onions and a carrot, and cook them slowly in olive oil. Add 250 grams of red lentils, a \
teaspoon of cumin and a litre of water. Let it simmer for about twenty minutes, then season it with salt and lemon.

A function that calls itself is said to be recursive. Each call must work on a smaller problem than the one before, \
or the program will never stop:

def factorial(n):
    return 1 if n == 0 else n * factorial(n - 1)

Plants take carbon dioxide from the air and water from the soil, and use the energy of sunlight to turn them into \
sugar. Oxygen is given off along the way. Nearly all life on Earth depends on this process, either directly or \
through the food that it eats. In winter, when the days are short and the ground is frozen, many trees drop their \
leaves and live on what they stored during the summer.

Dear customer, thank you for your order of 3 March. We are sorry that the parcel has not yet reached you. It left \
our warehouse on Monday, and should be with you by the end of the week. If it is not, please write to us again, and \
we will send another or give you your money back.

Why do prices rise? One answer is that people want to buy more than can be made. Another is that the things which go \
into making goods, such as fuel and labour, have become more expensive. Economists still argue over which matters \
more, and governments have tried many cures: higher interest rates, lower spending, and sometimes laws that fix \
prices outright. None of them works quickly, and all of them are unpopular.

The match was decided in the last five minutes. The visitors, who had led since half-time, gave away a penalty, and \
then lost the ball in midfield straight after the restart. The home side won 3-2, and moved up to fourth place.
"""

TEXT = """\
A lighthouse is a tower that shows a bright light at night, so that ships can tell where they are and keep away from \
rocks. The first ones burned wood or coal in an open fire, which gave a great deal of smoke and very little light. \
Later they used oil lamps with mirrors behind them, and in the nineteenth century they were given large glass lenses \
that gathered the light into a narrow beam. Such a beam could be seen from more than twenty miles away.

Each lighthouse has its own pattern of flashes. A sailor who counts the seconds between them can look the pattern up \
in a book, and so learn which part of the coast is ahead. When the weather is foggy and the light cannot be seen, a \
bell or a horn is sounded instead.

For a long time every lighthouse needed people to look after it. The keepers had to carry fuel up the stairs, clean \
the windows, and stay awake all night to make sure that the lamp did not go out. On small islands they often lived \
for several weeks without any news from home, and in a storm the boat that brought their food could not land. Many \
of them grew vegetables, kept a few chickens, or went fishing to pass the time.

Today almost all lighthouses run on electricity and work by themselves. Ships now find their position from \
satellites, but the lights are still kept burning, because instruments can fail. Some of the old towers have been \
turned into museums or hotels, and visitors come from all over the world to climb to the top and look out at the \
sea.
"""

PROMPT = "The best way to learn a new language is to"
