"""Messages that correct nothing. A store's labels are few, so a cue must keep clear of these as well."""

_PRAISE = """
This is a great result, exactly what I had in mind.
This is a good start. That is a really nice touch.
That's perfect. That's it. That's the one. That's much better.
That's right, you got it. You were right about the cache.
Good job! Well done. Nice work, you nailed it.
It works now. It looks good to me. All the tests pass.
Not bad at all. I can't complain. I could not be happier.
Wow, I didn't expect it to be that fast. Seriously impressive.
I didn't know that, how interesting. I never thought of it.
You did it again, brilliant. You always find a way.
No errors any more, and the problem is gone. The bug is fixed.
It still works after the upgrade, and nothing is missing or broken.
Actually that is even better than what I asked for.
That makes sense, I understand now. I see what you mean.
Cool, awesome, excellent, amazing. I love it. I like this version.
Oh wow. Ah, I see. Haha, that's funny. Hmm, interesting.
太好了，这正是我想要的。
不错，做得很好，就是这样。
没错，你说得对，完全正确。
现在可以了，没有问题，测试都通过了。
真的很厉害，没想到这么快。
原来如此，我明白了，我知道了。
这个看起来很好，我觉得非常棒。
"""
_THANKS = """
Thanks again! Thank you so much for your help.
Thanks, that is all I need for today. Bye, have a good day.
No problem. No worries. No rush, take your time.
Sorry for the late reply, I was away. My mistake, I sent the old link.
Hi there, hello, good morning. How are you?
Got it, thanks. I appreciate it. You too.
谢谢，再次感谢你的帮助，辛苦了。
没关系，不着急，慢慢来。
你好，早上好。今天就到这里，再见。
不好意思，我刚才不在。
"""
_REQUESTS = """
Fix the login bug, please. Then run the tests again.
Can you add a test for this? Could you also update the docs?
Please commit and push the changes, and open a pull request.
Now do the same for the other files. Do it for all of them.
Let's move on to the next step. Let me know when it is done.
I want a short summary. I want to see the numbers. I want you to check the logs.
I need a table for two at seven. I need to leave on Friday.
I would like to book a room. I'd like a cheap one, if there is one.
I am looking for a place to eat. I'm looking for something to read.
Write a function that returns an error if the input is wrong or missing.
Make sure that it does not fail on an empty list, and don't forget the header.
Remove the old one and use the new one instead. Change the title too.
We should also handle retries. It should be configurable. We need to ship it today.
I think we can merge it. I think you should go first. Maybe we could try that later.
What is the difference? What does this do? What about the others? What's next?
How does it work? How do I install it? Why is the sky blue? Where is the file?
Do you know a good one? Did you see the news? Have you heard of it? Are you able to help?
Is there a faster way? Is it possible to sort them? Is that all? Is this ready?
Tell me more about it. Show me the result. Give me an example. Explain it to me.
Take a look at this and find out what causes the issue. Review the code.
Stop the server, wait a minute, and start it once more. Try it with the new settings.
One more thing: by the way, I have a question. Also, just keep it simple.
请帮我修复登录的问题，然后再运行一次测试。
能不能加一个测试？可以顺便更新一下文档吗？
我想订一张明天的票，我要两个房间，我需要一份总结。
如果输入有错误或者不存在，就返回空值。
接下来把其他文件也改一下，不要忘记提交代码。
这是什么意思？为什么天是蓝的？怎么安装？应该怎么做？
你能告诉我还有哪些选择吗？给我看看结果。
我们重新开始一个新的任务，先检查一下日志。
"""
_ANSWERS = """
No, thanks. No, thank you. No, that's all. Nope, nothing else.
No, I don't need anything else. No need. Not yet. Not now. Not really.
I don't mind. I don't care, either is fine. It doesn't matter. I don't have a preference.
I don't know, you decide. I'm not sure yet. I do not have one. I haven't decided.
Yes, please go ahead. Yeah, sure. Yep. OK, do that. Okay, continue. Alright, proceed.
The first one. The second option sounds good. Both, please. Only the last one.
Well, that would be fine, but tomorrow is better. That will do.
I have never been there. I was there last year. I did that already.
You can skip that step. You don't have to ask. You are welcome to change it.
Here is the output. Here's the file you asked for. As you said, it is in the folder.
不用了，谢谢。不需要，没有别的了。
好的，可以，请继续。是的，对，就这样吧。
我不知道，都可以，你决定吧。还没有，我不确定。
第一个吧，还是第二个比较好。
"""

TURNS = tuple(line for kind in (_PRAISE, _THANKS, _REQUESTS, _ANSWERS) for line in kind.strip().splitlines())
